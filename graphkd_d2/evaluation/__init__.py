"""AP, F1 and the choice of the score threshold."""
