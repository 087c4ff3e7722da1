area :: Int -> Int -> Int
area width height =
  if width == 0 then 0 else height + area (width - 1) height -- @recursion

main :: IO ()
main = print (area 3 4)
