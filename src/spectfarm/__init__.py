"""spectfarm."""
