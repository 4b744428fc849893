"""What is asked of a stored run: evaluation, predictive Monte Carlo and memory."""
