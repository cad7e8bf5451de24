"""`plan`: the fastest or cheapest way to run a job on hardware that isn't here."""
