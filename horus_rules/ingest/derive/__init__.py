"""What follows from one trace: families, launches, steps, gaps and the serving part."""
