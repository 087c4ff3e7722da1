module Stock.Count (report) where

report :: Int -> IO ()
report count = do -- @report
  putStrLn "counting" -- @first
  print count -- @second
  putStrLn "counted"
{-# NOINLINE report #-}
