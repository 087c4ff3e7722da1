{-# LANGUAGE ScopedTypeVariables #-}

-- | A resident compiler for expressions, which runs as @ghc --frontend@. compiler.py talks to it.
--
-- It first describes the packages. Then each line of its input is a 'Request', and is answered with a
-- line of JSON. GHC's own messages go to standard error.
module FunGdb.Evaluator (frontendPlugin) where

import Control.Concurrent (forkIO, newChan, readChan, writeChan)
import qualified Control.Exception as Exception
import Control.Monad (forM, forever, void)
import Data.ByteString.Builder (char7, hPutBuilder)
import Data.Data (Data, cast, gmapT)
import Data.IORef (IORef, newIORef, readIORef, writeIORef)
import Data.List (stripPrefix)
import qualified Data.Map as Map
import Data.Maybe (fromMaybe, listToMaybe, mapMaybe)
import Foreign.C.Types (CInt (..))
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Series
import FunGdb.Syntax (Found, children)
import FunGdb.Types (typeJson)
import System.IO (hFlush, hPutStrLn, hSetEncoding, mkTextEncoding, stderr, stdout)

-- | A namespace, and a name in it.
type Occurrence = (String, String)

data Request = Request
  FilePath  -- The module that snippet.py has written.
  String  -- The module whose scope it has.
  [Occurrence]  -- All that is defined there.
  [String]  -- The extensions that are on.
  [(String, String, Occurrence)]  -- The package and module of each @Type'.T0@, @Type'.T1@, ...
  Bool  -- Whether to list the names that are in scope.
  deriving Read

foreign import ccall unsafe "_exit" exitAtOnce :: CInt -> IO ()

frontendPlugin :: FrontendPlugin
frontendPlugin = defaultFrontendPlugin {frontend = \_ _ -> serve}

serve :: Ghc ()
serve = do
  -- Without an interpreter, no splice or annotation can run.
  env <- (\given -> given {hsc_interp = Nothing}) <$> getSession
  setSession env
  requests <- liftIO newChan
  liftIO $ do
    hSetEncoding stderr =<< mkTextEncoding "UTF-8//TRANSLIT"
    -- This ends the process with gdb, even in the middle of a request.
    void (forkIO (forever (getLine >>= writeChan requests) `Exception.finally` exitAtOnce 0))
    reply (List (map packageJson (knownUnits env)))
  forever $ do
    outcome <- liftIO (readChan requests) >>= answer env . read
    liftIO (loadedModules env >>= \loaded -> reply (List [outcome, loaded]))

-- | The package and name of each module whose interface has been read.
loadedModules :: HscEnv -> IO Json
loadedModules env = List . map described . moduleEnvKeys . eps_PIT <$> initIfaceLoad env getEps
  where described loaded = List (map Text [unitString (moduleUnit loaded), moduleNameString (moduleName loaded)])

reply :: Json -> IO ()
reply json = hFlush stderr >> hPutBuilder stdout (encode json <> char7 '\n') >> hFlush stdout

packageJson :: UnitInfo -> Json
packageJson unit = List
  [ Text (unitIdString (unitId unit)), Text (shortText (unitAbiHash unit)), texts (unitImportDirs unit), texts (unitLibraryDirs unit)
  , texts (unitLibraryDynDirs unit), texts (unitLibraries unit), List (map (Text . unitIdString) (unitDepends unit)) ]
  where texts = List . map (Text . shortText)

answer :: HscEnv -> Request -> Ghc Json
answer env (Request file home names extensionsOn constructors listsNames) = do
  scope <- homeModule (mkModuleName home)
  found <- liftIO (newIORef Null)
  let flags = foldl switch (hsc_dflags env) [minBound ..]
      switch sofar extension = (if show extension `elem` extensionsOn then xopt_set else xopt_unset) sofar extension
      own = (onParsing (withOriginals constructors)) {typeCheckResultAction = \_ _ -> report listsNames found}
  outcome <- liftIO . Exception.try . exportingAll env scope names $
    compileToAssembly (changeCompilation (addPlugin own . setFlags flags) env) file
  case outcome of
    Right () -> liftIO (readIORef found)
    Left (failure :: Exception.SomeException) -> Null <$ case Exception.fromException failure of
      Just errors -> printException errors
      Nothing -> liftIO (hPutStrLn stderr (Exception.displayException failure))

occurrence :: Occurrence -> OccName
occurrence ("type", name) = mkTcOcc name
occurrence ("constructor", name) = mkDataOcc name
occurrence (_, name) = mkVarOcc name

-- | While an action runs, a module exports all that it defines and that its interface declares.
exportingAll :: HscEnv -> Module -> [Occurrence] -> IO () -> IO ()
exportingAll env scope occurrences action = do
  (interface, things) <- initIfaceLoad env $ do
    interface <- loadSysInterface empty scope
    names <- forM occurrences (lookupOrig scope . occurrence)
    (\known -> (interface, mapMaybe (lookupNameEnv (eps_PTE known)) names)) <$> getEps
  let use version = initIfaceLoad env . updateEps_ $ \known -> known {eps_PIT = extendModuleEnv (eps_PIT known) scope version}
      exports = concatMap exportsOf things
  -- To read a declaration may load others, which cannot be done while they are being changed.
  _ <- Exception.evaluate (length exports)
  (use (withExports exports interface) >> action) `Exception.finally` use interface

-- | Name each type by where it is defined. It may be private, or in a module that is not imported.
withOriginals :: Data syntax => [(String, String, Occurrence)] -> syntax -> syntax
withOriginals constructors = go
  where
    table = Map.fromList (zip [0 :: Int ..] constructors)
    go :: Data node => node -> node
    go node = case cast node of
      Just name -> fromMaybe node (original name >>= cast)
      Nothing -> gmapT go node
    original (Qual qualifier name) | moduleNameString qualifier == "Type'" = do
      (unit, home, defined) <- stripPrefix "T" (occNameString name) >>= (`Map.lookup` table) . read
      pure (Orig (mkModule (stringToUnit unit) (mkModuleName home)) (occurrence defined))
    original _ = Nothing

-- | Describe the expression, once it has been checked.
report :: Bool -> IORef Json -> TcGblEnv -> TcM TcGblEnv
report listsNames found env = do
  flags <- getDynFlags
  let shown = unwords . words . renderDoc (initSDocContext flags (mkUserStyle neverQualify AllTheWay)) . ppr
      bound = concatMap localIds (everything (tcg_binds env) [] :: [HsLocalBinds GhcTc])
      variables = everything (tcg_binds env) [] :: [Id]
      result = listToMaybe [idType variable | variable <- bound ++ variables, getOccString variable == "it'fun"]
      isFrom file name = fmap unpackFS (srcSpanFileName_maybe (getSrcSpan name)) == Just file
      counts = Map.fromListWith (+) [(idName variable, 1 :: Int) | variable <- variables, isFrom "<wrapper>" variable]
      outermostNew = filter (any (isFrom "<expression>")) (map localIds (everything (tcg_binds env) []))
      qualified name = [moduleNameString (moduleName home) ++ "." ++ getOccString name | Just home <- [nameModule_maybe name]]
      inScope = [written name | listsNames, element <- globalRdrEnvElts (tcg_rdr_env env), name <- greRdrNames element]
      written (Qual qualifier name) = moduleNameString qualifier ++ "." ++ occNameString name
      written name = occNameString (rdrNameOcc name)
      texts = List . map Text
  liftIO . writeIORef found $ Object
    [ ("text", Text (maybe "" (shown . dropForAlls) result))
    , ("type", maybe Null (typeJson (tcg_mod env)) result)
    , ("head", texts (maybe [] (maybe [] (pure . getOccString) . tyConAppTyCon_maybe) result))
    , ("is_lifted", Flag (maybe True hasLiftedType result))
    , ("used", texts [getOccString name | (name, times) <- Map.toList counts, times > 1])
    , ("defined", texts (map getOccString (fromMaybe [] (listToMaybe outermostNew))))
    , ("mentioned", texts (concatMap qualified (nameSetElemsStable (allUses (tcg_dus env)))))
    , ("names", texts inScope) ]
  pure env

-- | All the parts of one type in a tree, outer ones first.
everything :: (Data node, Data part) => node -> Found part
everything node = maybe id (:) (cast node) . children everything node
