import Test.HUnit

check :: Int -> Assertion
check count = do
  let total = sum [1 .. count]
  total @?= 5 -- @failing
  putStrLn "passed"

main :: IO ()
main = runTestTT (TestCase (check 3)) >>= print
