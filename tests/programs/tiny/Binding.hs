main :: IO ()
main = area 3 4

area :: Int -> Int -> IO ()
area width height = do
  let size = width * height
  print size
  print (size, width, height) -- @binding
