"""Who may connect, and what operators see."""
