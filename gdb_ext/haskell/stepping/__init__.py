"""What `step`, `next` and `finish` mean in Haskell. Start with plans.py."""
