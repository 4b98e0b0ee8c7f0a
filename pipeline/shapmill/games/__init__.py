"""What is asked of a table: the game that it holds, and the weights of each figure."""
