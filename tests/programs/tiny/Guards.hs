area :: Int -> Int -> Int
area width height
  | width > height = 0
  | otherwise = width * height -- @guards

main :: IO ()
main = print $! area 3 4
