{-# LANGUAGE GADTs, ScopedTypeVariables #-}

-- | The name and the span of each binding, such as @total.go@ or @(Shape Item).area@.
module FunGdb.Bindings (bindingsJson) where

import Data.Data (Data, cast)
import Data.List (intercalate)
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Syntax

-- | A list of @[name, file, span]@.
bindingsJson :: DynFlags -> [HsGroup GhcRn] -> Json
bindingsJson flags groups = List (search "" groups [])
  where
    search :: Data node => String -> node -> Found Json
    search prefix node
      | Just (binding :: LHsBind GhcRn) <- cast node, Just name <- nameOf (unLoc binding) =
          let inner = if take 1 name == "(" then prefix else prefix ++ name ++ "."
          in named (prefix ++ name) (getLocA binding) . children (search inner) node
      | Just (instance' :: ClsInstDecl GhcRn) <- cast node =
          search ("(" ++ instanceHead flags instance' ++ ").") (cid_binds instance')
      | Just (foreign' :: LForeignDecl GhcRn) <- cast node
      , ForeignImport {fd_name = name} <- unLoc foreign' =
          named (getOccString (unLoc name)) (getLocA foreign')
      | otherwise = children (search prefix) node

named :: String -> SrcSpan -> Found Json
named name place = case realSpan place of
  Just real -> (List [Text name, Text (unpackFS (srcSpanFile real)), spanJson real] :)
  Nothing -> id

-- | A pattern binding is named after its variables, such as @(low, high)@. That is no prefix of others.
nameOf :: HsBind GhcRn -> Maybe String
nameOf FunBind {fun_id = name} = Just (getOccString (unLoc name))
nameOf (PatSynBind _ PSB {psb_id = name}) = Just (getOccString (unLoc name))
nameOf PatBind {pat_lhs = bound} = case map getOccString (patternNames bound) of
  [] -> Nothing
  [name] -> Just name
  names -> Just ("(" ++ intercalate ", " names ++ ")")
nameOf _ = Nothing

-- | The class and its arguments as they are written, without qualifiers.
instanceHead :: DynFlags -> ClsInstDecl GhcRn -> String
instanceHead flags declaration = unwords (words (renderDoc context written))
  where
    written = ppr (getLHsInstDeclHead (cid_poly_ty declaration))
    context = (initSDocContext flags (mkUserStyle neverQualify AllTheWay)) {sdocPprDebug = False}
