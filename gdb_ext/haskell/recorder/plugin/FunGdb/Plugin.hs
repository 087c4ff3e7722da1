-- | The plugin that @fun-ghc@ loads into GHC. It decides how each module is compiled, and leaves
-- what it learns in the workspace, where the assembler step reads it. workspace.py lists the files.
module FunGdb.Plugin (plugin) where

import Control.Exception (evaluate, handleJust)
import qualified Control.Exception as Exception
import Control.Monad (forM_, when)
import Data.ByteString.Builder (toLazyByteString)
import qualified Data.ByteString.Lazy as Bytes
import Data.IORef (IORef, modifyIORef, newIORef, readIORef, writeIORef)
import FunGdb.Bindings (bindingsJson)
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Lower (lowerSites, probeFlags)
import FunGdb.Saturation (splitCalls)
import FunGdb.Scope (scopeFacts)
import FunGdb.Sites (Sites, markSites)
import FunGdb.Types (declarationsJson)
import FunGdb.Variables (variablesFacts)
import qualified GHC.Data.EnumSet as EnumSet
import System.Directory (createDirectoryIfMissing, doesFileExist, getCurrentDirectory)
import System.IO (IOMode (..), hSetEncoding, mkTextEncoding, withFile)

data Treatment
  = Probed  -- ^ It gets probes, and no DWARF.
  | Traced  -- ^ Its code is that of @ghc -g@, and its variables are followed through dumps.
  | Described  -- ^ Its code is that of @ghc -g@, and only its types and bindings are recorded.
  deriving (Eq, Show)

-- | One module's compilation.
data Job = Job
  { treatment :: Treatment
  , files :: FilePath  -- ^ The start of the path of each of its files in the workspace.
  , renamed :: IORef [HsGroup GhcRn]  -- ^ A splice of declarations starts a new group.
  , marked :: IORef (Maybe (Sites, Facts)) }  -- ^ What waits for the first pass over Core.

type Facts = [(String, Json)]

-- | The options are the workspace, a digest of the recorder, and the treatments that may be used.
plugin :: Plugin
plugin = (onLoading start) {pluginRecompile = recompile}

-- | The workspace is new in each run, and must not count as a change.
recompile :: [CommandLineOption] -> IO PluginRecompile
recompile = flagRecompile . drop 1

-- | Make GHC load the plugin for each module, and then give that module a plugin of its own.
start :: [CommandLineOption] -> Compilation -> IO Compilation
start options@(workspace : _ : allowed) compilation = do
  createDirectoryIfMissing False (workspace ++ "/loaded")  -- A file would be locked under -j.
  case sourceStem flags of
    Nothing -> pure (unloadPlugin compilation)
    -- A splice that adds a plugin makes GHC load all of them again.
    Just _ | fst (pgm_a flags) == assembler -> pure compilation
    Just stem -> do
      let key = show (fingerprintString (show (homeUnitName flags, stem)))
          path = workspace ++ "/" ++ key
      hasFailed <- doesFileExist (path ++ ".failed")
      job <- Job (choose allowed hasFailed flags) path <$> newIORef [] <*> newIORef Nothing
      let own = (modulePlugin job) {pluginRecompile = const (recompile options)}
          wrapped = setFlags (wrapAssembler assembler ("--module=" ++ key) flags) compilation
      pure (addPlugin own (prepare job wrapped))
  where
    flags = flagsOf compilation
    assembler = workspace ++ "/assembler"
start _ compilation = pure compilation

choose :: [String] -> Bool -> DynFlags -> Treatment
choose allowed hasFailed flags
  | not (writesAssembly flags) = Described
  | show Probed `elem` allowed && not (hasFailed || isOptimised flags) = Probed
  | show Traced `elem` allowed = Traced
  | otherwise = Described

-- | Set a module's flags. They win over its own pragmas.
prepare :: Job -> Compilation -> Compilation
prepare job compilation = case treatment job of
  Probed -> setFlags (probeFlags flags {debugLevel = 0}) compilation
  Traced -> captureDumps (map fst dumps) (saveDump job flags) withDwarf
  Described -> withDwarf
  where
    flags = flagsOf compilation
    withDwarf = setFlags flags {debugLevel = 3} compilation

modulePlugin :: Job -> Plugin
modulePlugin job = defaultPlugin
  { renamedResultAction = \_ env group -> (env, group) <$ liftIO (modifyIORef (renamed job) (group :))
  , typeCheckResultAction = \_ summary env -> do
      flags <- getDynFlags
      session <- getTopEnv
      isWanted <- ifErrsM (pure False) (pure (tcg_src env == HsSrcFile && writesAssembly flags))
      if isWanted then liftIO (afterTypeCheck job session flags summary env) else pure env
  , installCoreToDos = \_ passes ->
      pure $ if treatment job /= Probed then passes else
        CoreDoPluginPass "Probes" (lower job) : passes ++ [CoreDoPluginPass "Split probes' calls" splitCalls] }

afterTypeCheck :: Job -> HscEnv -> DynFlags -> ModSummary -> TcGblEnv -> IO TcGblEnv
afterTypeCheck job session flags summary env = do
  facts <- describe job session flags summary env
  when (treatment job == Traced) $ forM_ dumps $ \(_, name) -> writeFile (fileOf job name) ""
  if treatment job /= Probed then env <$ saveFacts job facts else do
    saveJson (fileOf job "pending") (Text (msHsFilePath summary))
    (withSites, sites) <- markSites env
    withSites <$ writeIORef (marked job) (Just (sites, facts))

lower :: Job -> ModGuts -> CoreM ModGuts
lower job guts = do
  waiting <- liftIO (readIORef (marked job))
  case waiting of
    Nothing -> pure guts
    Just (sites, facts) -> do
      (lowered, probes) <- lowerSites sites guts
      liftIO (saveFacts job (("probes", probes) : facts) >> writeIORef (marked job) Nothing)
      pure lowered

fileOf :: Job -> String -> FilePath
fileOf job suffix = files job ++ "." ++ suffix

describe :: Job -> HscEnv -> DynFlags -> ModSummary -> TcGblEnv -> IO Facts
describe job session flags summary env = do
  groups <- reverse <$> readIORef (renamed job)
  writeIORef (renamed job) []
  directory <- getCurrentDirectory
  found <- mapM orFault $
    [("bindings", bindingsJson flags groups), ("declarations", declarationsJson env)]
    ++ [("scope", Object (scopeFacts session flags groups env))]
    ++ concat [variablesFacts groups env | treatment job == Traced]
  pure $
    [ ("module", Text (moduleNameString (moduleName (tcg_mod env))))
    , ("unit", Text (homeUnitName flags))
    , ("directory", Text directory)
    , ("interface", Text (ml_hi_file (ms_location summary)))
    , ("file", Text (msHsFilePath summary)) ]
    ++ found

-- | Evaluate a fact. A bug of ours costs only that fact, since the build must go on.
orFault :: (String, Json) -> IO (String, Json)
orFault fact = handleJust synchronous (\bug -> pure ("fault", Text (show bug))) $
  fact <$ evaluate (whole (snd fact))
  where
    synchronous bug = case Exception.fromException bug of
      Just (Exception.SomeAsyncException _) -> Nothing
      Nothing -> Just bug
    whole = Bytes.length . toLazyByteString . encode

saveFacts :: Job -> Facts -> IO ()
saveFacts job = saveJson (fileOf job "json") . Object

saveJson :: FilePath -> Json -> IO ()
saveJson path = Bytes.writeFile path . toLazyByteString . encode

dumps :: [(DumpFlag, String)]
dumps =
  [ (Opt_D_dump_ds_preopt, "ds-preopt")
  , (Opt_D_dump_simpl, "simpl")
  , (Opt_D_dump_prep, "prep")
  , (Opt_D_dump_cmm_from_stg, "cmm-from-stg") ]

-- | Write a dump in the one format that our readers know, whatever the user's flags say.
saveDump :: Job -> DynFlags -> DumpFlag -> PprStyle -> SDoc -> IO ()
saveDump job flags dump style doc =
  forM_ (lookup dump dumps) $ \name -> withFile (fileOf job name) AppendMode $ \file -> do
    hSetEncoding file =<< mkTextEncoding "UTF-8//ROUNDTRIP"
    printFlat (initSDocContext (withOnly suppressed flags) style) file (doc $$ blankLine)
  where
    suppressed =
      [ Opt_SuppressIdInfo, Opt_SuppressCoercions, Opt_SuppressTypeApplications
      , Opt_SuppressTypeSignatures, Opt_SuppressVarKinds, Opt_SuppressUnfoldings ]

withOnly :: [GeneralFlag] -> DynFlags -> DynFlags
withOnly wanted flags =
  flags {generalFlags = EnumSet.fromList wanted, dumpFlags = EnumSet.empty}
