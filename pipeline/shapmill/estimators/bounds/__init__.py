"""What a partial table implies for the Shapley values, under stated assumptions."""
