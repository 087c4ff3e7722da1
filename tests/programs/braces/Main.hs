module Main (main) where {
import Control.Exception; import System.IO;
data Till = Till { clerk :: Char, coins :: !Int, notes :: !Int } deriving Show
; class Worth a where { worth :: a -> Int }
; instance Worth Till where {
  worth till =
    coins till + 5 * notes till -- @worth
  };
count :: Till -> IO Int;
count till = do {
  print (rounds 3); -- @count-1
  evaluate (worth till) } -- @count-2
  where {
    rounds :: Int -> Int;
    rounds 0 = worth till;
    rounds k = 1 + rounds (k - 1) };
main :: IO ();
main = do {
  till <- evaluate (Till 'a' 10 99);
  hPrint stderr till;
  mapM_ count [till, till];
  count till >>= print }}
