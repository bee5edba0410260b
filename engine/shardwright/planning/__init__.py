"""What a user asks for: check a plan, search for one, shard it."""
