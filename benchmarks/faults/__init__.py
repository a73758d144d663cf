"""What failures cost: the three sort experiments of the paper, and a restart of the operator."""
