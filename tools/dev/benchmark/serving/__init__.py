"""What the workload `serve` needs: HTTP servers as subprocesses, and traffic to send to them."""
