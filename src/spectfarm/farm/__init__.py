"""Running a study on Dask: what is missing, where it runs, and how far it has come."""
