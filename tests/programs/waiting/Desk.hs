module Desk (serve) where

import System.IO (hFlush, stdout)

serve :: Int -> IO ()
serve n = do -- @serve
  putStrLn "ready" >> hFlush stdout
  line <- getLine -- @wait
  print (n, line)
