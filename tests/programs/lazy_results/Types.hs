module Types where

import Data.Int
import Data.Word

newtype Level = Level Word8

data Sample = Sample !Int16 !Int
