"""The Arrow store, pandas access, plots and the report."""
