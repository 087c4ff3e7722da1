module App.Config where

limit :: Int
limit = 2
{-# NOINLINE limit #-}
