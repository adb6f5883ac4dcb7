"""Shows reports and answers, and decides nothing."""
