area :: Int -> Int -> Int
area width height = width * height -- @expression

main :: IO ()
main = print (area 3 4)
