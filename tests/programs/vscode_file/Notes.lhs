A literate program.

> main :: IO ()
> main = do
>   putStrLn "literate" -- @literate
>   putStrLn "done"
