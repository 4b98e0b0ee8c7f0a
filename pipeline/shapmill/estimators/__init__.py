"""Ways from a game and some weights to figures, exact or not."""
