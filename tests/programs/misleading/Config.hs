module Config where

limit :: Int
limit = 1
{-# NOINLINE limit #-}
