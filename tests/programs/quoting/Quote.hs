module Quote (text) where

import Language.Haskell.TH (stringE)
import Language.Haskell.TH.Quote (QuasiQuoter (..))

text :: QuasiQuoter
text = QuasiQuoter stringE undefined undefined undefined
