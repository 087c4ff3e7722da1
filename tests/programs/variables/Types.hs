module Types (Order (..), Size (..), Name (..), Parcel (..)) where

import Data.Word (Word8)

newtype Name = Name String deriving (Show)

data Size = Size {width :: !Int, shelf :: !Word8, weight :: !Double, tag :: Name} deriving (Show)

data Order = Order {customer :: String, quantity :: Int, unitPrice :: Double, size :: Size}
  deriving (Show)

data Parcel = Letter Int | Box {depth :: {-# UNPACK #-} !Int, note :: String} deriving (Show)
