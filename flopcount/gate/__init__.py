"""`compare`: counts and times against those of a saved run or a git revision."""
