"""Private. Checkers that judge a result without the analysis that produced it."""
