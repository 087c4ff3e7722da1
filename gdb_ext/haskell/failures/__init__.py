"""Failing tests of hspec, tasty, HUnit and QuickCheck. Start with watcher.py."""
