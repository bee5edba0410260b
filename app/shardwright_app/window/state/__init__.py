"""What the window shows and does, without Qt: widgets subscribe to it."""
