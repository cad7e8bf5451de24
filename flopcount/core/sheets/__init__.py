"""Reading CSV and TOML files of entries, as people and spreadsheets save them."""
