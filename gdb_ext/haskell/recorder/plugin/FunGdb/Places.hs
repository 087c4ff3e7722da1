-- | What the two halves of the debug build share: the places and scopes that "FunGdb.Sites" finds in
-- the source, and the ticks by which it tells "FunGdb.Lower" where they are in Core.
module FunGdb.Places
  ( Sites (..), Place (..), Purpose (..), Signature (..), Scope (..), Variable (..), Marker (..)
  , parameters, markerTick, markerOf, sitesJson, boxOf, isWorld
  ) where

import Data.IntMap.Strict (IntMap)
import qualified Data.IntMap.Strict as IntMap
import Data.Maybe (fromMaybe, listToMaybe)
import qualified Data.Set as Set
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Types (typeJson)

-- | A module's places, scopes and variables, each numbered from zero.
data Sites = Sites
  { places :: !(IntMap Place)
  , scopes :: !(IntMap Scope)
  , variables :: !(IntMap Variable)
  }

-- | A span of source at which the program can be.
data Place = Place
  { purpose :: Purpose
  , placeSpan :: RealSrcSpan
  , placeParent :: Maybe Int
  , placeScope :: Int
  , startsLine :: Bool  -- ^ Whether it starts on another line than its parent.
  , isLast :: Bool  -- ^ Whether its result is that of the function or lambda around it.
  , signature :: Maybe Signature  -- ^ Only a named binding has one.
  }

-- | The variables that stand for each argument of a binding, and the type of its result.
data Signature = Signature [[Int]] Type

parameters :: Place -> [[Int]]
parameters place = [names | Just (Signature arguments _) <- [signature place], names <- arguments]

data Purpose
  = Entry  -- ^ A function's definition, before any pattern is matched.
  | Value  -- ^ A binding that has no patterns.
  | Equation  -- ^ An equation of a function, once its patterns have matched.
  | Lambda
  | Wrapped  -- ^ A lambda that only a newtype's constructor is applied to.
  | Alternative
  | Guard
  | Body  -- ^ A right-hand side, a branch of @if@, or the body of @let@.
  | Statement
  | Operand
  deriving (Eq, Show)

data Scope = Scope
  { outerScope :: Maybe Int
  , declared :: [Int]
  , hidden :: [String]  -- ^ A binding is not shown within its own definition.
  }

data Variable = Variable
  { variableName :: String
  , variableType :: Type
  , isParameter :: Bool
  }

-- | What a breakpoint tick stands for.
data Marker
  = At Int  -- ^ A place.
  | Called Int  -- ^ A place that starts a call, with the lambdas around it as its arguments.
  | Building Int  -- ^ A place that gives a frame its line, but is never stopped at.
  | Binds Int  -- ^ A variable. The tick names its value, and so the desugarer cannot inline that.

markerTick :: Marker -> [Id] -> CoreTickish
markerTick marker = breakpointTick $ case marker of
  At number -> 4 * number
  Called number -> 4 * number + 1
  Building number -> 4 * number + 2
  Binds number -> 4 * number + 3

markerOf :: CoreTickish -> Maybe (Marker, [Id])
markerOf tick = do
  (code, named) <- fromBreakpoint tick
  let (number, kind) = code `divMod` 4
  pure (([At, Called, Building, Binds] !! kind) number, named)

-- | The constructor that boxes a primitive number, since a node holds only pointers.
boxOf :: Type -> Maybe DataCon
boxOf primitive = listToMaybe
  [ box
  | box <- [intDataCon, wordDataCon, doubleDataCon, floatDataCon, charDataCon]
  , [field] <- [map scaledThing (dataConOrigArgTys box)]
  , field `eqType` primitive ]

isWorld :: Type -> Bool
isWorld argument = tyConAppTyCon_maybe argument == Just statePrimTyCon

sitesJson :: Module -> Sites -> [(String, Json)]
sitesJson home sites =
  [ ("files", List (map Text (Set.toAscList files)))
  , ("places", rows place (places sites))
  , ("scopes", rows scope (scopes sites))
  , ("variables", rows variable (variables sites)) ]
  where
    rows row = List . map (List . row) . IntMap.elems
    fileOf = unpackFS . srcSpanFile . placeSpan
    files = Set.fromList (map fileOf (IntMap.elems (places sites)))
    optional = Number . fromMaybe (-1)
    numbers = List . map Number
    place known =
      [ Text (show (purpose known)), Number (Set.findIndex (fileOf known) files)
      , spanJson (placeSpan known), optional (placeParent known), Number (placeScope known)
      , Flag (isLast known), List (map numbers (parameters known))
      , maybe Null (\(Signature _ result) -> typeJson home result) (signature known) ]
    scope known = [optional (outerScope known), numbers (declared known), List (map Text (hidden known))]
    variable known = [Text (variableName known), typeJson home (variableType known), Flag (isParameter known)]
