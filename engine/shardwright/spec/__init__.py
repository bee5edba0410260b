"""The job and the plan as frozen, validated values."""
