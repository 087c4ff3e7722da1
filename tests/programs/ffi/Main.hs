-- Crashes in C, reached by a safe call, an unsafe call or a callback, as its argument says.
module Main (main) where

import Control.Exception (bracket)
import Foreign
import Foreign.C
import System.Environment

foreign import ccall safe "frame_checksum" c_safe :: Ptr Word8 -> CSize -> IO CUInt
foreign import ccall unsafe "frame_checksum" c_unsafe :: Ptr Word8 -> CSize -> IO CUInt
foreign import ccall safe "each_channel" c_each :: FunPtr (CString -> IO ()) -> IO CInt
foreign import ccall "wrapper" mkVisitor :: (CString -> IO ()) -> IO (FunPtr (CString -> IO ()))

type Buffers = [(String, Ptr Word8)]

bufferFor :: Buffers -> String -> Ptr Word8
bufferFor bufs name = maybe nullPtr id (lookup name bufs)

checkSafe, checkUnsafe :: Ptr Word8 -> IO Int
checkSafe p = fromIntegral <$> c_safe p 64 -- @checkSafe
checkUnsafe p = fromIntegral <$> c_unsafe p 64 -- @checkUnsafe

verify :: (Ptr Word8 -> IO Int) -> Buffers -> String -> IO ()
verify check bufs name = do
  s <- check (bufferFor bufs name) -- @verify
  putStrLn (name ++ " checksum " ++ show s)

onChannel :: Buffers -> CString -> IO ()
onChannel bufs cname = do
  name <- peekCString cname
  verify checkSafe bufs name -- @onChannel
  putStrLn ("visited " ++ name)

scan :: Buffers -> IO ()
scan bufs = bracket (mkVisitor (onChannel bufs)) freeHaskellFunPtr $ \f -> do
  n <- c_each f -- @scan
  putStrLn (show n ++ " channels")

main :: IO ()
main = do
  buf <- callocBytes 64
  let bufs = [("orders", buf)]
  mode <- getArgs
  case mode of
    ["unsafe"] -> mapM_ (verify checkUnsafe bufs) ["orders", "audit"]
    ["callback"] -> scan bufs
    _ -> mapM_ (verify checkSafe bufs) ["orders", "audit"]
  free buf
