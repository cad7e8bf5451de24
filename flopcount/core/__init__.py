"""The cost table, the Step, and the options, results, units and errors that all else shares."""
