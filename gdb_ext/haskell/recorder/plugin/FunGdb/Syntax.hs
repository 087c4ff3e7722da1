{-# LANGUAGE RankNTypes #-}

-- | Walks GHC's syntax trees without naming the constructors that differ between its series.
module FunGdb.Syntax (Found, children, outermost) where

import Data.Data (Data, Proxy (..), Typeable, cast, gmapQr, tyConModule, typeOf, typeRep, typeRepTyCon)
import qualified Data.Data as Data
import FunGdb.Compat

-- | Results, as a function that puts them before others. Joining two takes constant time.
type Found a = [a] -> [a]

-- | Join what a search finds in each child of a node.
children :: Data node => (forall child. Data child => child -> Found a) -> node -> Found a
children search node
  | holdsNoCode node = id
  | otherwise = gmapQr (.) id search node

-- | The parts of one type in a tree, without those that lie within another.
outermost :: (Data node, Typeable part) => node -> [part]
outermost root = search root []
  where
    search :: (Data node, Typeable part) => node -> Found part
    search node = maybe (children search node) (:) (cast node)

holdsNoCode :: Data node => node -> Bool
holdsNoCode node = con `elem` leaves || isString || tyConModule con == "GHC.Parser.Annotation"
  where
    con = typeRepTyCon (typeOf node)
    isString = typeOf node == typeOf ""

leaves :: [Data.TyCon]
leaves = map typeRepTyCon
  [ typeRep (Proxy :: Proxy SrcSpan)
  , typeRep (Proxy :: Proxy Name)
  , typeRep (Proxy :: Proxy Type)
  , typeRep (Proxy :: Proxy (Sig GhcRn))
  , typeRep (Proxy :: Proxy (HsDataDefn GhcRn))
  , typeRep (Proxy :: Proxy SyntaxExprRn)
  , typeRep (Proxy :: Proxy HsWrapper)
  , typeRep (Proxy :: Proxy TcEvBinds)
  , typeRep (Proxy :: Proxy (HsType GhcRn))
  , typeRep (Proxy :: Proxy (HsLit GhcRn))
  , typeRep (Proxy :: Proxy (HsOverLit GhcRn)) ]
