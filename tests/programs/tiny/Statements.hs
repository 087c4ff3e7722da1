module Main (main) where

area :: Int -> Int -> IO ()
area width height = do
  print (width + 1)
  print (width * height) -- @statements

main :: IO ()
main = area 3 4
