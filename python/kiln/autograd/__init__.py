"""`kiln.optimize`: runs a module's forward and backward passes in Kiln, under autograd."""
