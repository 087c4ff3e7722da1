{-# LANGUAGE CPP #-}
{-# LANGUAGE RankNTypes #-}

-- | The part of GHC's API that only the evaluator needs, under one set of names for every series.
module FunGdb.Series
  ( module FunGdb.Series
  , module GHC
  ) where

import Control.Monad (void)
import Data.Data (Data)
import FunGdb.Compat
import GHC.Driver.Monad as GHC (Ghc, getSession, printException, setSession)
import GHC.Driver.Phases
import GHC.Driver.Pipeline (compileFile)
import GHC.Iface.Env as GHC (lookupOrig)
import GHC.Iface.Load as GHC (loadSysInterface)
import GHC.Tc.Utils.Monad as GHC (IfG, getEps, initIfaceLoad, updateEps_)
import GHC.Types.Avail as GHC (AvailInfo)
#if __GLASGOW_HASKELL__ >= 902
import GHC.Types.TyThing as GHC
import GHC.Unit.External as GHC (ExternalPackageState (..))
#else
import GHC.Core.TyCo.Rep as GHC (TyThing (..))
#endif

-- | Compile a module as far as its assembly, which is written beside it.
compileToAssembly :: HscEnv -> FilePath -> IO ()
#if __GLASGOW_HASKELL__ >= 904
compileToAssembly env file = void (compileFile env StopAs (file, Nothing))
#else
compileToAssembly env file = void (compileFile env (As False) (file, Nothing))
#endif

-- | A plugin that changes the syntax of a module as it is parsed.
onParsing :: (forall syntax. Data syntax => syntax -> syntax) -> Plugin
onParsing change = defaultPlugin {parsedResultAction = \_ _ -> pure . inResult}
  where
    inModule parsed = parsed {hpm_module = change (hpm_module parsed)}
#if __GLASGOW_HASKELL__ >= 904
    inResult result = result {parsedResultModule = inModule (parsedResultModule result)}
#else
    inResult = inModule
#endif

changeCompilation :: (Compilation -> Compilation) -> HscEnv -> HscEnv
#if __GLASGOW_HASKELL__ >= 902
changeCompilation = id
#else
changeCompilation change env = env {hsc_dflags = change (hsc_dflags env)}
#endif

homeModule :: ModuleName -> Ghc Module
homeModule name = (\env -> mkModule (stringToUnit (homeUnitName (hsc_dflags env))) name) <$> getSession

exportsOf :: TyThing -> [AvailInfo]
#if __GLASGOW_HASKELL__ >= 908
exportsOf = gresToAvailInfo . tyThingLocalGREs
#else
exportsOf = tyThingAvailInfo
#endif

withExports :: [AvailInfo] -> ModIface -> ModIface
#if __GLASGOW_HASKELL__ >= 912
withExports = set_mi_exports
#else
withExports exports interface = interface {mi_exports = exports}
#endif
