"""What a device holds: how much, when and why."""
