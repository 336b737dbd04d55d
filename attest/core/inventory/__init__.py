"""What each of a model's files is for, and which of them a copy needs."""
