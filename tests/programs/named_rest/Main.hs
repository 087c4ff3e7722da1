module Main (main) where

work :: Int -> IO Int
work n = do
  print n -- @work
  pure (n + 1)
{-# NOINLINE work #-}

finish :: IO ()
finish = putStrLn "done"
{-# NOINLINE finish #-}

serve :: Int -> IO ()
serve n = do
  work n -- @serve
  finish
{-# NOINLINE serve #-}

main :: IO ()
main = do
  n <- work 1
  serve n
