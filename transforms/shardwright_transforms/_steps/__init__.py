"""Converting: each input is read once, and goes through the user's steps and ours."""
