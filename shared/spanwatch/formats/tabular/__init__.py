"""Files of rows under a header: CSV, Excel and Parquet."""
