{-# LANGUAGE CPP #-}

-- | GHC's API under one set of names. All that differs between its series is in this module.
module FunGdb.Compat
  ( module FunGdb.Compat
  , module GHC
  ) where

import GHC.Builtin.Types.Prim as GHC (byteArrayPrimTy, mkTemplateTyVars, runtimeRep1TyVar, statePrimTyCon)
import GHC.Core.ConLike as GHC (ConLike (..))
import GHC.Core.TyCo.Rep as GHC (TyLit (..), Type (..), scaledThing)
import GHC.Data.Bag as GHC (unitBag)
import GHC.Data.Pair as GHC (Pair (..))
import GHC.Hs as GHC
import GHC.Plugins as GHC hiding (AnnBind (..), AnnExpr' (..), (<>))
import GHC.Settings (ToolSettings (..))
import GHC.Tc.Types as GHC (TcGblEnv (..), TcM)
import GHC.Tc.Types.Evidence as GHC (EvTerm (..), HsWrapper (WpLet), TcEvBinds (EvBinds), mkGivenEvBind)
import GHC.Tc.Utils.Monad as GHC (getTopEnv, ifErrsM)
import GHC.Types.ForeignCall
import GHC.Types.RepType (typePrimRep)
import GHC.Utils.Fingerprint as GHC (fingerprintString)
import qualified GHC.Utils.Ppr as Pretty
import System.IO (Handle, hPutStr)
#if __GLASGOW_HASKELL__ >= 902
import qualified GHC.Data.ShortText as ShortText
import GHC.Driver.Backend
import GHC.Types.Fixity as GHC (Fixity (..))
import GHC.Types.Fixity.Env as GHC (lookupFixity)
import GHC.Types.SourceFile as GHC (HscSource (..))
import GHC.Types.SourceText (SourceText (..))
import GHC.Types.Tickish as GHC
import GHC.Types.TypeEnv as GHC (typeEnvIds)
import GHC.Utils.Logger (pushDumpHook)
#else
import GHC.Builtin.Types.Prim (tYPE)
import GHC.Utils.Error (DumpOptions (..), dumpOptionsFromFlag)
#endif
#if __GLASGOW_HASKELL__ == 902
import GHC.Unit.Env (UnitEnv (..))
#endif
#if __GLASGOW_HASKELL__ >= 904
import GHC.Hs.Syn.Type (hsLPatType)
import GHC.Unit.Env (HomeUnitEnv (..), ue_currentHomeUnitEnv)
#else
import qualified Data.Map as Map
import GHC.Tc.Utils.Zonk (hsLPatType)
#endif
#if __GLASGOW_HASKELL__ >= 906
import GHC.Core.TyCo.Compare as GHC (eqType)
import Language.Haskell.Syntax.Basic (FieldLabelString (..))
#endif
#if __GLASGOW_HASKELL__ >= 914
import GHC.Core.Predicate as GHC (isPredTy, tyCoVarsOfTypesWellScoped)
import GHC.Core.TyCo.Tidy as GHC (tidyFreeTyCoVars, tidyTyCoVarOcc, tidyType)
#endif

-- * The driver

-- | What GHC compiles one module with. 9.0 keeps its plugins and its logger in the flags.
#if __GLASGOW_HASKELL__ >= 902
type Compilation = HscEnv
#else
type Compilation = DynFlags
#endif

-- | A plugin that only changes each compilation, as it is loaded.
onLoading :: ([CommandLineOption] -> Compilation -> IO Compilation) -> Plugin
flagsOf :: Compilation -> DynFlags
setFlags :: DynFlags -> Compilation -> Compilation
#if __GLASGOW_HASKELL__ >= 904
onLoading change = defaultPlugin {driverPlugin = change}
flagsOf = hsc_dflags
setFlags = hscSetFlags
#elif __GLASGOW_HASKELL__ >= 902
onLoading change = defaultPlugin {driverPlugin = change}
flagsOf = hsc_dflags
setFlags flags env = env {hsc_dflags = flags}
#else
onLoading change = defaultPlugin {dynflagsPlugin = change}
flagsOf = id
setFlags = const
#endif

-- | The source's path without its extension, if the flags are those of one module.
sourceStem :: DynFlags -> Maybe FilePath
#if __GLASGOW_HASKELL__ >= 904
sourceStem flags = if dumpPrefix flags == "non-module." then Nothing else Just (dumpPrefix flags)
#else
sourceStem = dumpPrefix
#endif

entryModule :: ModuleName
entryModule = mkModuleName "FunGdb.Plugin"

-- | Forget that our plugin is loaded, so that GHC loads it again for each module.
unloadPlugin :: Compilation -> Compilation
#if __GLASGOW_HASKELL__ >= 904
unloadPlugin env = env {hsc_plugins = unloaded}
  where
    unloaded = (hsc_plugins env)
      { loadedPlugins = otherPlugins (loadedPlugins (hsc_plugins env))
#if __GLASGOW_HASKELL__ >= 906
      , externalPlugins =
          filter ((/= entryModule) . mkModuleName . epModule) (externalPlugins (hsc_plugins env))
#endif
      }
#elif __GLASGOW_HASKELL__ >= 902
unloadPlugin env = env {hsc_plugins = otherPlugins (hsc_plugins env)}
#else
unloadPlugin flags = flags {cachedPlugins = otherPlugins (cachedPlugins flags)}
#endif

otherPlugins :: [LoadedPlugin] -> [LoadedPlugin]
otherPlugins = filter ((/= entryModule) . lpModuleName)

-- | Add a plugin for one module. It runs after the user's own.
addPlugin :: Plugin -> Compilation -> Compilation
#if __GLASGOW_HASKELL__ >= 904
addPlugin new env = env {hsc_plugins = plugins {staticPlugins = staticPlugins plugins ++ [asStatic new]}}
  where plugins = hsc_plugins env
#else
-- These series would make a loaded plugin's package a dependency of the module, so ours is unloaded.
addPlugin new compilation = added (unloadPlugin (setFlags unnamed compilation))
  where
    flags = flagsOf compilation
    unnamed = flags {pluginModNames = filter (/= entryModule) (pluginModNames flags)}
#if __GLASGOW_HASKELL__ >= 902
    added env = env
      { hsc_static_plugins = hsc_static_plugins env ++ [asStatic new]
      , hsc_unit_env = (hsc_unit_env env) {ue_units = asPrelude (hsc_units env)} }
#else
    added old = old
      {staticPlugins = staticPlugins old ++ [asStatic new], unitState = asPrelude (unitState old)}
#endif
    -- The plugin still counts as an import, and one from a new package recompiles the module.
    asPrelude units = units {moduleNameProvidersMap = alias (moduleNameProvidersMap units)}
    alias known = Map.alter (const (Map.lookup (mkModuleName "Prelude") known)) entryModule known
#endif

asStatic :: Plugin -> StaticPlugin
#if __GLASGOW_HASKELL__ >= 912
asStatic new = StaticPlugin (PluginWithArgs new []) True
#else
asStatic new = StaticPlugin (PluginWithArgs new [])
#endif

-- | Turn some dumps on, and give them to an action. Those that the user asked for still appear.
captureDumps :: [DumpFlag] -> (DumpFlag -> PprStyle -> SDoc -> IO ()) -> Compilation -> Compilation
captureDumps wanted capture compilation = hooked (setFlags (foldl dopt_set flags wanted) compilation)
  where
    flags = flagsOf compilation
    hook original given style dump title format doc = case filter (`isDump` dump) wanted of
      [] -> original given style dump title format doc
      flag : _ -> do
        capture flag style doc
        if dopt flag flags then original given style dump title format doc else pure ()
#if __GLASGOW_HASKELL__ >= 902
    isDump = (==)
    hooked env = env {hsc_logger = pushDumpHook hook (hsc_logger env)}
#else
    isDump flag dump = dumpSuffix (dumpOptionsFromFlag flag) == dumpSuffix dump
    hooked new = new {dump_action = hook (dump_action new)}
#endif

-- | Run the assembler through a program, which gets one argument and then the assembler's command.
wrapAssembler :: FilePath -> String -> DynFlags -> DynFlags
wrapAssembler program argument flags =
  flags {toolSettings = (toolSettings flags) {toolSettings_pgm_a = (program, arguments)}}
  where arguments = Option argument : Option (fst (pgm_a flags)) : snd (pgm_a flags)

isOptimised :: DynFlags -> Bool
#if __GLASGOW_HASKELL__ >= 904
isOptimised flags = llvmOptLevel flags > 0  -- All that is left of the number after -O.
#else
isOptimised flags = optLevel flags > 0
#endif

-- | Whether GHC's own code generator compiles the module, and not LLVM or the interpreter.
writesAssembly :: DynFlags -> Bool
#if __GLASGOW_HASKELL__ >= 906
writesAssembly flags = case backendCodeOutput (backend flags) of
  _ | not (backendWritesFiles (backend flags)) -> False
  NcgCodeOutput -> True
  _ -> False
#elif __GLASGOW_HASKELL__ >= 902
writesAssembly flags = backend flags == NCG
#else
writesAssembly flags = hscTarget flags == HscAsm
#endif

homeUnitName :: DynFlags -> String
packageDatabases :: HscEnv -> [FilePath]
#if __GLASGOW_HASKELL__ >= 904
homeUnitName = unitIdString . homeUnitId_
packageDatabases = maybe [] (map unitDatabasePath) . homeUnitEnv_unit_dbs . ue_currentHomeUnitEnv . hsc_unit_env
#elif __GLASGOW_HASKELL__ >= 902
homeUnitName = unitIdString . homeUnitId_
packageDatabases = maybe [] (map unitDatabasePath) . hsc_unit_dbs
#else
homeUnitName = unitIdString . homeUnitId
packageDatabases = maybe [] (map unitDatabasePath) . unitDatabases . hsc_dflags
#endif

-- | The packages that GHC can see. Their descriptions hold strings in 9.0, and @ShortText@ after it.
knownUnits :: HscEnv -> [UnitInfo]
#if __GLASGOW_HASKELL__ >= 902
knownUnits = listUnitInfo . hsc_units

shortText :: ShortText.ShortText -> String
shortText = ShortText.unpack
#else
knownUnits = listUnitInfo . unitState . hsc_dflags

shortText :: String -> String
shortText = id
#endif

-- * Printing

renderDoc :: SDocContext -> SDoc -> String
pageMode :: Pretty.Mode
#if __GLASGOW_HASKELL__ >= 902
renderDoc = renderWithContext
pageMode = Pretty.PageMode False
#else
renderDoc = renderWithStyle
pageMode = Pretty.PageMode
#endif

-- | Print with one space for any indentation, which grows with the square of a do block's length.
printFlat :: SDocContext -> Handle -> SDoc -> IO ()
printFlat context file doc = hPutStr file (Pretty.fullRender pageMode 100 1.5 put "\n" (runSDoc doc context))
  where
    put (Pretty.RStr size ' ') = Pretty.txtPrinter (Pretty.RStr (min 1 size) ' ')
    put part = Pretty.txtPrinter part

-- * Syntax

#if __GLASGOW_HASKELL__ < 902
getLocA :: Located a -> SrcSpan
getLocA = getLoc
#endif

realSpan :: SrcSpan -> Maybe RealSrcSpan
realSpan (RealSrcSpan real _) = Just real
realSpan _ = Nothing

patternNames :: LPat GhcRn -> [Name]
statementNames :: ExprLStmt GhcRn -> [Name]
#if __GLASGOW_HASKELL__ >= 902
patternNames = collectPatBinders CollNoDictBinders
statementNames = collectLStmtBinders CollNoDictBinders
#else
patternNames = collectPatBinders
statementNames = collectLStmtBinders
#endif

-- | The variable that an expression consists of.
usedName :: HsExpr GhcRn -> Maybe Name
usedName (HsVar _ name) = Just (getName (unLoc name))
usedName _ = Nothing

-- | Pairs a generalised variable with the one that its definition binds.
#if __GLASGOW_HASKELL__ >= 904
type Export = ABExport
#else
type Export = ABExport GhcTc
#endif

-- * Types

-- | Give the variables of some types names that are distinct.
tidyVariablesOf :: TidyEnv -> [Type] -> TidyEnv
tidyVariablesOf env = tidyFreeTyCoVars env . tyCoVarsOfTypesWellScoped

precedenceOf :: Fixity -> Int
#if __GLASGOW_HASKELL__ >= 912
precedenceOf (Fixity precedence _) = precedence
#else
precedenceOf (Fixity _ precedence _) = precedence
#endif

-- | Whether a function type is written with @=>@.
takesConstraint :: Type -> Bool
#if __GLASGOW_HASKELL__ >= 906
takesConstraint FunTy {ft_af = flag} = isInvisibleFunArg flag
#else
takesConstraint FunTy {ft_af = flag} = flag == InvisArg
#endif
takesConstraint _ = False

literalText :: TyLit -> String
literalText (NumTyLit number) = show number
literalText (StrTyLit string) = "\"" ++ unpackFS string ++ "\""
#if __GLASGOW_HASKELL__ >= 902
literalText (CharTyLit character) = show character
#endif

fieldLabels :: DataCon -> [String]
#if __GLASGOW_HASKELL__ >= 906
fieldLabels = map (unpackFS . field_label . flLabel) . dataConFieldLabels
#else
fieldLabels = map (unpackFS . flLabel) . dataConFieldLabels
#endif

-- * Probes: syntax

#if __GLASGOW_HASKELL__ < 902
type CoreTickish = Tickish Id

noLocA :: a -> Located a
noLocA = noLoc

noAnnSrcSpan :: SrcSpan -> SrcSpan
noAnnSrcSpan = id
#endif

realToSrcSpan :: RealSrcSpan -> SrcSpan
realToSrcSpan real = mkSrcSpan (unplaced (realSrcSpanStart real)) (unplaced (realSrcSpanEnd real))
  where unplaced at = mkSrcLoc (srcLocFile at) (srcLocLine at) (srcLocCol at)

patternIds :: [LPat GhcTc] -> [Id]
statementIds :: ExprLStmt GhcTc -> [Id]
bindingIds :: LHsBinds GhcTc -> [Id]
localIds :: HsLocalBinds GhcTc -> [Id]
#if __GLASGOW_HASKELL__ >= 902
patternIds = collectPatsBinders CollNoDictBinders
statementIds = collectLStmtBinders CollNoDictBinders
bindingIds = collectHsBindsBinders CollNoDictBinders
localIds = collectLocalBinders CollNoDictBinders
#else
patternIds = collectPatsBinders
statementIds = collectLStmtBinders
bindingIds = collectHsBindsBinders
localIds = collectLocalBinders
#endif

matchPatterns :: Match GhcTc body -> [LPat GhcTc]
#if __GLASGOW_HASKELL__ >= 912
matchPatterns = filter (isVisArgPat . unLoc) . unLoc . m_pats
#elif __GLASGOW_HASKELL__ >= 910
matchPatterns = filter (isVisArgPat . unLoc) . m_pats
#else
matchPatterns = m_pats
#endif

patternType :: LPat GhcTc -> Type
patternType = hsLPatType

-- | How many fields of a record pattern come before its @..@, if it has that.
writtenFields :: HsRecFields GhcTc (LPat GhcTc) -> Maybe Int
#if __GLASGOW_HASKELL__ >= 906
writtenFields = fmap (unRecFieldsDotDot . unLoc) . rec_dotdot
#else
writtenFields = fmap unLoc . rec_dotdot
#endif

tickExpression :: CoreTickish -> LHsExpr GhcTc -> HsExpr GhcTc
#if __GLASGOW_HASKELL__ >= 904
tickExpression tick = XExpr . HsTick tick
#else
tickExpression = HsTick noExtField
#endif

-- | Put a tick just inside the lambdas of a function.
tickBinding :: CoreTickish -> HsBind GhcTc -> HsBind GhcTc
#if __GLASGOW_HASKELL__ >= 906
tickBinding tick bind@FunBind {fun_ext = (wrapper, ticks)} = bind {fun_ext = (wrapper, tick : ticks)}
#else
tickBinding tick bind@FunBind {fun_tick = ticks} = bind {fun_tick = tick : ticks}
#endif
tickBinding _ bind = bind

-- | A guard that is @True@, within some ticks.
trueGuard :: (LHsExpr GhcTc -> LHsExpr GhcTc) -> GuardLStmt GhcTc
trueGuard ticks = noLocA (BodyStmt boolTy (ticks true) noSyntaxExpr noSyntaxExpr)
  where true = noLocA (HsVar noExtField (noLocA trueDataConId))

-- * Probes: Core

breakpointTick :: Int -> [Id] -> CoreTickish
#if __GLASGOW_HASKELL__ >= 914
breakpointTick = Breakpoint noExtField . BreakpointId (mkModule mainUnit entryModule)
#elif __GLASGOW_HASKELL__ >= 910
breakpointTick number names = Breakpoint noExtField number names (mkModule mainUnit entryModule)
#elif __GLASGOW_HASKELL__ >= 902
breakpointTick = Breakpoint noExtField
#else
breakpointTick = Breakpoint
#endif

fromBreakpoint :: CoreTickish -> Maybe (Int, [Id])
#if __GLASGOW_HASKELL__ >= 914
fromBreakpoint (Breakpoint _ (BreakpointId _ number) names) = Just (number, names)
#else
fromBreakpoint Breakpoint {breakpointId = number, breakpointFVs = names} = Just (number, names)
#endif
fromBreakpoint _ = Nothing

isCoverageTick :: CoreTickish -> Bool
isCoverageTick HpcTick {} = True
isCoverageTick _ = False

alternative :: AltCon -> [Var] -> CoreExpr -> CoreAlt
fromAlternative :: CoreAlt -> (AltCon, [Var], CoreExpr)
#if __GLASGOW_HASKELL__ >= 902
alternative = Alt
fromAlternative (Alt constructor fields body) = (constructor, fields, body)
#else
alternative = (,,)
fromAlternative = id
#endif

newUniqueIO :: IO Unique
newUniqueIO = uniqFromSupply <$> mkSplitUniqSupply 'p'

localId :: Unique -> String -> Type -> Id
localId unique name = mkSysLocal (fsLit name) unique manyDataConTy

-- | The argument and the result of a function type that is written with @->@.
splitFunction :: Type -> Maybe (Type, Type)
splitFunction whole = case coreView whole of
  Just expanded -> splitFunction expanded
  Nothing | FunTy {ft_arg = from, ft_res = to} <- whole, not (takesConstraint whole) -> Just (from, to)
  _ -> Nothing

-- | Makes the binder of a lambda that has a type, if a lambda can have it.
argumentFor :: Type -> Maybe (Unique -> Id)
argumentFor whole = case coreView whole of
  Just expanded -> argumentFor expanded
  Nothing | Just (from, _) <- splitFunction whole, hasKnownRep from ->
    Just (\unique -> mkSysLocal (fsLit "argument") unique (ft_mult whole) from)
  _ -> Nothing

hasKnownRep :: Type -> Bool
hasKnownRep whole = noFreeVarsOfType kind && all (not . isFamilyTyCon) (nonDetEltsUniqSet (tyConsOfType kind))
  where kind = typeKind whole

hasLiftedType :: Type -> Bool
hasLiftedType whole = isLiftedTypeKind (typeKind whole) || isPredTy whole && isPointer whole

-- | Whether a value is one pointer into the heap.
isPointer :: Type -> Bool
isPointer whole
  | isLiftedTypeKind (typeKind whole) = True
  | otherwise = hasKnownRep whole && not (isUnboxedTupleType whole || isUnboxedSumType whole)
      && map isGcPtrRep (typePrimRep whole) == [True]

kindOfRep :: Type -> Kind
#if __GLASGOW_HASKELL__ >= 904
kindOfRep = mkTYPEapp
#else
kindOfRep = tYPE
#endif

labelLiteral :: String -> Literal
#if __GLASGOW_HASKELL__ >= 912
labelLiteral name = LitLabel (fsLit name) IsData
#else
labelLiteral name = LitLabel (fsLit name) Nothing IsData
#endif

-- | A routine in Cmm, given its arity and type. Without a unit, GHC would call it as C.
primCallId :: Unique -> String -> Int -> Type -> Id
primCallId unique name arity its =
  mkGlobalId (FCallId call) (mkSystemVarName unique (fsLit name)) its (vanillaIdInfo `setArityInfo` arity)
  where call = CCall (CCallSpec (StaticTarget NoSourceText (fsLit name) (Just rtsUnit) True) PrimCallConv PlayRisky)
