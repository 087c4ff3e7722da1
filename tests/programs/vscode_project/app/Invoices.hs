import Billing

main :: IO ()
main = mapM_ invoice [Order "ann" 12 2.5, Order "bob" 10 4]
