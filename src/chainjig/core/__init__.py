"""What every chain shares."""
