module Greet (greet) where

greet :: String -> IO ()
greet name = do -- @greet
  putStr "hello, "
  putStrLn name
