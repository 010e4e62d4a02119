"""What the counts show: periods, the verdict, the lift, findings and offline evaluation."""
