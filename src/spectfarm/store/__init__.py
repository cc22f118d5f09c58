"""The Zarr store: its arrays, completion records, lease and progress. `docs/store.md` describes the format."""
